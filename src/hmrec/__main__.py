from hmrec.cli import main

main()
