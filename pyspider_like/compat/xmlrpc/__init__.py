"""pyspider's XML-RPC interfaces to the scheduler and the fetcher."""
