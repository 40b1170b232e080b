"""`todo_write`: a to-do list that the model keeps and the person sees."""
