import click

command = click.Command("extract")
