from snapcube.cli import main

main()
