"""pyspider's data folder and XML-RPC interfaces."""
