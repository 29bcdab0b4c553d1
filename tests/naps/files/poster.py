"""poster.py NAME PID NAPS: ends so many naps with POSTs, at random moments from just before each to after
its reclaim. It never sends one twice, and prints what became of them as JSON."""
import collections
import http.client
import json
import os
import random
import socket
import sys
import time

NAME, PID, NAPS = sys.argv[1], sys.argv[2], int(sys.argv[3])
IDLE = 0.1


def ask(method, target, body=None):
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.connect(f"/run/{NAME}/{NAME}.sock")
        connection.request(method, target, body)
        response = connection.getresponse()
        return response.status, response.read().decode()


def metric(name):
    return int(ask("GET", "/metrics")[1].split(f'lull_app_{name}{{app="{NAME}"}} ')[1].split()[0])


def main():
    dice = random.Random(16)
    moments = collections.Counter()
    answers = []
    goal = metric("naps_total") + NAPS
    while metric("naps_total") < goal and len(answers) < 10 * NAPS:
        time.sleep(0.8 * IDLE + dice.random() ** 2)
        is_reclaiming = len(os.listdir(f"/proc/{PID}/task")) > 1
        moments["reclaiming" if is_reclaiming else "paged out" if metric("napping") else "awake"] += 1
        answers.append(ask("POST", "/", f"order {len(answers)}"))
    print(json.dumps({"answers": answers, "moments": moments, "naps": NAPS + metric("naps_total") - goal}))


main()
