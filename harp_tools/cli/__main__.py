from harp_tools.cli import main

main()
