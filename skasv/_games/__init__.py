"""Value functions: what is v(S) for these rows?"""
