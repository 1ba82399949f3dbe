"""The tensor side of gainchain's torch engine. It knows nothing of filings, phases or recipes."""
