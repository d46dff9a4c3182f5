"""The search index. All of it is derived, and none of it is loaded until something searches.

`passages` cuts a file into what is searched, and `terms` cuts those into keywords. A `shelf` holds one store's
passages in memory. `vectors` holds every passage's vector by its content, in a `mapped` matrix, and saves
them in LanceDB through `vector_table`. `searching` keeps all that current, and answers with `products` and `ranking`.
"""
