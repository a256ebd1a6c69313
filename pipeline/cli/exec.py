import click

command = click.Command("exec")
