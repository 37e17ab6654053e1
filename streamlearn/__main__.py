from streamlearn.cli.main import run

run()
