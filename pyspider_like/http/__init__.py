"""HTTP: the one-hop client protocol, its libcurl back end, and the policy that every client shares."""
