class SavedValues: pass
