import click

command = click.Command("gen")
