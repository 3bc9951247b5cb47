#!/usr/bin/env python3
from pyspider_like.cli import main

if __name__ == "__main__":
    main()
