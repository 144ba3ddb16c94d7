import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import java.io.IOException;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Supplier;
import java.util.regex.*;
import java.util.stream.Collectors;

/**
 * Counts an application's reads to keyheat's tap, and follows its cache rules.
 * It needs Java 17 and Caffeine, and works with any Redis client:
 *
 * <pre>
 * String page = keyheat.read(key, () -> jedis.get(key));
 * jedis.set(key, page);
 * keyheat.wrote(key);
 * </pre>
 *
 * It is for database 0, and one kind of read for each key. Callers share a
 * cached value, so V should be immutable.
 */
public final class Keyheat<V> implements AutoCloseable {
    /** What it needs of your Redis client. Several threads call it. */
    public interface Redis {
        Map<String, String> hgetAll(String key);
        long pttl(String key);
        /** TIME, in milliseconds. */
        long time();
        void publish(String channel, String message);
    }

    /** Subscribe to this, and pass its messages to {@link #hear}. Without that, rules take up to 3 s. */
    public static final String CHANNEL = "keyheat:control";

    private static final int MAX_KEYS = 10_000, KEYS_PER_LINE = 500;
    private static final long MAX_STALE_MS = 30_000;

    private record Rule(long rev, long expiresAtMs, long forgetAtMs, long staleMs) {}
    private record Entry<V>(V value, long goodUntilMs) {}
    private record Counts(LongAdder reads, LongAdder writes, LongAdder local) {
        long total() { return reads.sum() + writes.sum() + local.sum(); }
    }

    private final String names;
    private final SocketAddress tap;
    private final Redis redis;
    // Keys are held as base64, as rules and lines name them.
    private final Map<String, Rule> rules = new ConcurrentHashMap<>();
    private final Cache<String, Entry<V>> cache = Caffeine.newBuilder()
        .maximumSize(MAX_KEYS).expireAfterWrite(MAX_STALE_MS, TimeUnit.MILLISECONDS).build();
    private final ScheduledExecutorService timer = Executors.newScheduledThreadPool(4, task -> {
        Thread thread = new Thread(task, "keyheat");
        thread.setDaemon(true);
        return thread;
    });
    private volatile Map<String, Counts> counts = new ConcurrentHashMap<>();
    private volatile long serverClockOffset = System.currentTimeMillis() - now();
    private volatile SocketChannel socket;
    private long countedSince = now();

    /** The tap is a UnixDomainSocketAddress or an InetSocketAddress. */
    public Keyheat(String app, String instance, SocketAddress tap, Redis redis) {
        if (!(app + instance).matches("[\\w.:-]{2,128}")) {
            throw new IllegalArgumentException("names may have letters, digits and . : _ -");
        }
        this.names = "\"app\":\"" + app + "\",\"instance\":\"" + instance + "\"";
        this.tap = tap;
        this.redis = redis;
        timer.scheduleWithFixedDelay(this::report, 250, 250, TimeUnit.MILLISECONDS);
        // Each home is polled apart, since any of them may be on the node that is stuck.
        for (String home : List.of("{a}", "{b}", "{c}")) {
            timer.scheduleWithFixedDelay(() -> poll("keyheat:rules:" + home), 0, 3, TimeUnit.SECONDS);
        }
    }

    /** Returns what load does, or under a rule what it returned a moment ago, null included. */
    public V read(String key, Supplier<V> load) {
        String id = id(key);
        long began = now();
        Rule rule = rules.get(id);
        if (rule == null || rule.staleMs == 0 || began + serverClockOffset >= rule.expiresAtMs) {
            count(id).reads.increment();
            return load.get();
        }
        Entry<V> seen = cache.getIfPresent(id);
        if (seen != null && began < seen.goodUntilMs) {
            count(id).local.increment();
            return seen.value;
        }
        // Concurrent misses wait here for the first.
        return cache.asMap().compute(id, (unused, entry) -> {
            if (entry != null && began < entry.goodUntilMs) {
                count(id).local.increment();
                return entry;
            }
            count(id).reads.increment();
            long asked = now();
            V value = load.get();
            return new Entry<>(value, asked + life(key, value, rule));
        }).value;
    }

    private long life(String key, V value, Rule rule) {
        try {
            long ttl = redis.pttl(key);
            return ttl == -1 || ttl == -2 && value == null ? rule.staleMs : Math.min(rule.staleMs, ttl / 3);
        } catch (RuntimeException e) {
            return 0;
        }
    }

    /** Call it after each write of a key, even one that failed. */
    public void wrote(String key) {
        String id = id(key);
        count(id).writes.increment();
        if (!rules.containsKey(id)) return;
        forget(id);
        try {
            redis.publish(CHANNEL, "{\"v\":1,\"changed\":{\"db\":0,\"key_base64\":\"" + id + "\"}}");
        } catch (RuntimeException e) {
            // The rule's bound covers a lost broadcast.
        }
    }

    // compute, unlike invalidate, waits for a load that is under way.
    private void forget(String id) { cache.asMap().compute(id, (unused, entry) -> null); }

    /** Takes a message from {@link #CHANNEL}. */
    public void hear(String message) {
        String id = field(message, "key_base64");
        if (message.contains("\"rule\"")) hearRule(message.substring(message.indexOf("\"rule\"")));
        else if (message.contains("\"changed\"") && id != null) forget(id);
    }

    private void hearRule(String json) {
        String id = field(json, "key_base64");
        if (number(json, "v") != 1 || !"cache".equals(field(json, "kind")) || number(json, "db") != 0 || id == null) return;
        if (rules.size() >= MAX_KEYS && !rules.containsKey(id)) return;
        long expiry = number(json, "expires_at_ms");
        long stale = "true".equals(field(json, "withdrawn")) ? 0 : Math.min(number(json, "stale_ms"), MAX_STALE_MS);
        // The newest revision is kept for as long as an older one could be mistaken for the rule.
        rules.merge(id, new Rule(number(json, "rev"), expiry, expiry, stale), (old, heard) -> {
            Rule newest = heard.rev > old.rev ? heard : old;
            if (newest != old) forget(id);
            return new Rule(newest.rev, newest.expiresAtMs, Math.max(old.forgetAtMs, expiry), newest.staleMs);
        });
    }

    private void poll(String home) {
        try {
            Collection<String> stored = redis.hgetAll(home).values();
            if (!stored.isEmpty() || !rules.isEmpty()) {
                long asked = now();
                serverClockOffset = redis.time() - asked;
            }
            stored.forEach(this::hearRule);
            rules.values().removeIf(rule -> now() + serverClockOffset >= rule.forgetAtMs);
        } catch (RuntimeException e) {
            // The rules already heard stand until they expire.
        }
    }

    private Counts count(String id) {
        Map<String, Counts> current = counts;
        Counts known = current.get(id);
        if (known != null) return known;
        Counts fresh = new Counts(new LongAdder(), new LongAdder(), new LongAdder());
        // A hot key has long had its place by the time that the map is full.
        return current.size() < MAX_KEYS ? current.computeIfAbsent(id, unused -> fresh) : fresh;
    }

    private void report() {
        Map<String, Counts> ended = counts;
        counts = new ConcurrentHashMap<>();
        long ms = Math.min(now() - countedSince, 60_000);
        countedSince = now();
        long ops = ended.values().stream().mapToLong(c -> c.reads.sum() + c.writes.sum()).sum();
        String keys = ended.entrySet().stream().map(e -> Map.entry(e.getKey(), e.getValue().total()))
            .sorted(Map.Entry.<String, Long>comparingByValue().reversed()).limit(KEYS_PER_LINE)
            .map(e -> describe(e.getKey(), ended.get(e.getKey()))).collect(Collectors.joining(","));
        List<Long> followed = rules.values().stream()
            .filter(rule -> rule.staleMs > 0 && now() + serverClockOffset < rule.expiresAtMs).map(Rule::rev).limit(50).toList();
        ByteBuffer line = StandardCharsets.UTF_8.encode("{\"v\":1," + names + ",\"ms\":" + ms + ",\"ops\":" + ops
            + ",\"accepts\":[\"cache\"],\"rules\":" + followed + ",\"keys\":[" + keys + "]}\n");
        try {
            if (socket == null) socket = SocketChannel.open(tap);
            while (line.hasRemaining()) socket.write(line);
        } catch (IOException e) {
            disconnect(); // keyheat is usually not running
        }
    }

    private static String describe(String id, Counts c) {
        return "{\"key_base64\":\"" + id + "\",\"reads\":" + c.reads + ",\"writes\":" + c.writes + ",\"local\":" + c.local + "}";
    }

    private void disconnect() {
        SocketChannel open = socket;
        socket = null;
        try {
            if (open != null) open.close();
        } catch (IOException e) {
            // It is gone either way.
        }
    }

    @Override public void close() {
        timer.shutdownNow();
        rules.clear();
        disconnect();
    }

    // The fields that matter here never hold an escape, so this needs no JSON library.
    private static String field(String json, String name) {
        Matcher match = Pattern.compile("\"" + name + "\"\\s*:\\s*\"?([\\w+/=-]*)").matcher(json);
        return match.find() ? match.group(1) : null;
    }

    private static long number(String json, String name) {
        String text = field(json, name);
        return text != null && text.matches("\\d{1,18}") ? Long.parseLong(text) : 0;
    }

    private static String id(String key) { return Base64.getEncoder().encodeToString(key.getBytes(StandardCharsets.UTF_8)); }

    private static long now() { return System.nanoTime() / 1_000_000; }
}
