from recnb.cli import main

main()
