"""Small networks that train in torch and run in numpy."""
