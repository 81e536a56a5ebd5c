from bayeslin.cli.commands import main

main(prog_name="bayeslin")
