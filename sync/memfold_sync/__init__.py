"""Changes, their fold, and the three places that hold them. Nothing here knows gRPC, settings or a model."""
