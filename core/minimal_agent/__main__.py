from .cli import main

main(prog_name="minimal-agent")
