"""Dynamic Resource Allocation: the same ledger, offered as ResourceSlices and handed out through CDI."""
