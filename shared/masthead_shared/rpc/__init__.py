"""The gRPC server, admission control, request validation and topic subscriptions."""
