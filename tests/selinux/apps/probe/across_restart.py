"""Asks the service app twice on one connection, with a restart in between, and prints both status lines."""
import os
import socket


def ask(client):
    client.sendall(b"HEAD / HTTP/1.1\r\nHost: app\r\n\r\n")
    print(client.recv(4096).decode().split("\r")[0])


with socket.socket(socket.AF_UNIX) as client:
    client.connect("/run/app/app.sock")
    ask(client)
    assert os.system("systemctl restart app") == 0
    ask(client)
