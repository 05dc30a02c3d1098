"""`fastlrann serve`: a saved model behind HTTP."""
