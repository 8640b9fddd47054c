"""All that knows of formats 1 and 2, which were pickles of the classes of their day."""
