"""hookd: accept hooks durably, and deliver them with the collection's own journal, ledger and receivers."""
