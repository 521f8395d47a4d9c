from haulway.cli.main import main

main()
