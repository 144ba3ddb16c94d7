<?php
// Sends one stream through phpredis, with a process for each connection, as PHP-FPM has.
// internal/testkit/testload describes the input.

ini_set('display_errors', 'stderr');
$stream = json_decode(fgets(STDIN));

function argument(object $stream, string $word): string
{
    return match ($word) {
        '{key}' => $stream->keys[array_rand($stream->keys)],
        '{value}' => str_repeat('v', mt_rand($stream->min_bytes, $stream->max_bytes)),
        default => $word,
    };
}

function send(object $stream, Redis $client): void
{
    // A forked process would otherwise draw the same numbers as the others.
    mt_srand();
    for ($due = microtime(true); $client->getLastError() === null;) {
        $due -= log(mt_rand(1, mt_getrandmax()) / mt_getrandmax()) / $stream->rate;
        $wait = $due - microtime(true);
        if ($wait > 0) {
            usleep((int) ($wait * 1e6));
        }
        $client->rawCommand(...array_map(fn ($word) => argument($stream, $word), $stream->template));
    }
    throw new RuntimeException($client->getLastError());
}

$clients = [];
while (count($clients) < $stream->connections) {
    $client = new Redis();
    $client->connect('127.0.0.1', $stream->port);
    $clients[] = $client;
}
echo "connected\n";
fgets(STDIN);
$workers = [];
foreach ($clients as $client) {
    $worker = pcntl_fork();
    if ($worker < 0) {
        throw new RuntimeException('cannot fork');
    }
    if ($worker === 0) {
        send($stream, $client);
    }
    $workers[] = $worker;
}
// The input ends if the test dies.
fgets(STDIN);
foreach ($workers as $worker) {
    posix_kill($worker, SIGKILL);
}
