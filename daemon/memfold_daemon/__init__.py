"""The memfold daemon: identity, merging and the gRPC server, over one `memfold_sync` replica."""
