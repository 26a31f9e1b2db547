from ksda.cli import app

app(prog_name="ksda")
