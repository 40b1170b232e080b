"""`doctor --call`: one small exchange with the model, and what the endpoint got wrong in it."""
