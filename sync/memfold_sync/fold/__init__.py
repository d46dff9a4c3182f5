"""The fold: what a set of changes shows, whatever the order in which they arrived.

Two rules hold for everything in this package:

1. No clock, disk, network or randomness. Content is read through the `Blobs` that the caller passes in.
2. Every name and order comes from the changes themselves, by (clock, id).

Read it from the outside in. `stores` says which identities share a store. `files` says which files a store
shows, given its documents. `documents` says what a document shows, given its versions. `lines`, `notes`,
`journal` and `joins` combine texts. docs/format.md states the same rules in prose.
"""
