"""The loops of the long-running commands, which `commands` imports only when one is invoked."""
