"""A name server where systemd-resolved has its own. Every name has the address 192.0.2.2."""
import socket

ADDRESS = ("127.0.0.53", 53)
TYPE_A = b"\0\1"
RECORD = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton("192.0.2.2")

server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(ADDRESS)
sign_of_life = socket.create_server(ADDRESS)
while True:
    query, client = server.recvfrom(512)
    question = query[12:query.index(b"\0", 12) + 5]
    record = RECORD if question[-4:-2] == TYPE_A else b""
    head = query[:2] + b"\x81\x80\0\1\0" + bytes([bool(record)]) + b"\0\0\0\0"
    server.sendto(head + question + record, client)
