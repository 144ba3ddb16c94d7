import java.io.*;
import java.net.*;
import java.nio.charset.StandardCharsets;
import java.util.*;

/** Reads one key through Keyheat, and prints each new value. Arguments: Redis's port, and the tap's path. */
public final class Shop implements Keyheat.Redis {
    private final OutputStream out;
    private final DataInputStream in;

    private Shop(String port) throws IOException {
        Socket socket = new Socket("127.0.0.1", Integer.parseInt(port));
        out = socket.getOutputStream();
        in = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
    }

    public static void main(String[] args) throws Exception {
        Shop redis = new Shop(args[0]), subscriber = new Shop(args[0]);
        Keyheat<String> keyheat = new Keyheat<>("shop", "java-1", UnixDomainSocketAddress.of(args[1]), redis);
        subscriber.call("SUBSCRIBE", Keyheat.CHANNEL);
        new Thread(() -> {
            while (true) keyheat.hear((String) ((List<?>) subscriber.reply()).get(2));
        }).start();
        for (String last = ""; ; Thread.sleep(1)) {
            for (int i = 0; i < 5; i++) {
                String value = keyheat.read("商品:1", () -> (String) redis.call("GET", "商品:1"));
                if (!value.equals(last)) System.out.println(last = value);
            }
            if (last.equals("please-write")) {
                redis.call("SET", "商品:1", "written-by-java");
                keyheat.wrote("商品:1");
            }
        }
    }

    public Map<String, String> hgetAll(String key) {
        Map<String, String> fields = new HashMap<>();
        for (Iterator<?> flat = ((List<?>) call("HGETALL", key)).iterator(); flat.hasNext(); ) {
            fields.put((String) flat.next(), (String) flat.next());
        }
        return fields;
    }

    public long pttl(String key) { return Long.parseLong((String) call("PTTL", key)); }

    public long time() {
        List<?> time = (List<?>) call("TIME");
        return Long.parseLong((String) time.get(0)) * 1000 + Long.parseLong((String) time.get(1)) / 1000;
    }

    public void publish(String channel, String message) { call("PUBLISH", channel, message); }

    private synchronized Object call(String... args) {
        StringBuilder request = new StringBuilder("*" + args.length + "\r\n");
        for (String arg : args) request.append("$" + arg.getBytes(StandardCharsets.UTF_8).length + "\r\n" + arg + "\r\n");
        try {
            out.write(request.toString().getBytes(StandardCharsets.UTF_8));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return reply();
    }

    @SuppressWarnings("deprecation") // readLine is right for ASCII
    private Object reply() {
        try {
            String line = in.readLine(), rest = line.substring(1);
            if (line.startsWith("$")) {
                String text = new String(in.readNBytes(Integer.parseInt(rest)), StandardCharsets.UTF_8);
                in.readLine();
                return text;
            }
            if (!line.startsWith("*")) return rest;
            List<Object> items = new ArrayList<>();
            while (items.size() < Integer.parseInt(rest)) items.add(reply());
            return items;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
