from bayeslin.cli.commands import run

run()
