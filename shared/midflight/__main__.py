from midflight.cli import main

main()
