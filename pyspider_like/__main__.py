from pyspider_like.cli import main

main()
