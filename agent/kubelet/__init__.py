"""The kubelet's side: gRPC servers, registration, and who holds what. Generated code stays in here."""
