from analepsis.cli import main

main()
