"""Sends one stream through redis-py, with a thread for each connection. internal/testkit/testload describes the input."""

import json
import random
import sys
import threading
import time

import redis

stream = json.loads(sys.stdin.readline())


def argument(word):
    if word == "{key}":
        return random.choice(stream["keys"])
    if word == "{value}":
        return b"v" * random.randint(stream["min_bytes"], stream["max_bytes"])
    return word


def send(client):
    due = time.monotonic()
    while True:
        due += random.expovariate(stream["rate"])
        wait = due - time.monotonic()
        if wait > 0:
            time.sleep(wait)
        client.execute_command(*map(argument, stream["template"]))


clients = [redis.Redis("127.0.0.1", stream["port"], single_connection_client=True) for _ in range(stream["connections"])]
print("connected", flush=True)
sys.stdin.readline()
for client in clients:
    threading.Thread(target=send, args=(client,), daemon=True).start()
# The input ends if the test dies.
sys.stdin.read()
