"""Search spaces, which say as data what a search may try.

`schema` defines the keys of a search-space file, `loading` reads and checks one, and `binding`
narrows a space to one table and makes its members.
"""
