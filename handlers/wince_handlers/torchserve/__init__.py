"""Run operations in TorchServe: the model archive, the handler inside it, and the gateway's client."""
