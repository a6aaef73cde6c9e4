from rowdeal._cli import main

main()
