//! Input past each limit of docs/security.md, which is refused while the process may hold little memory.

use std::process::Command;

use crate::support::{Outcome, Project, assert_mentions, python};

/// Its data may take 1 GiB, which no input here would fit into if it were taken in.
fn capped(project: &Project, command: &str) -> Outcome {
    let mut capped = Command::new("prlimit");
    capped.args([&format!("--data={}", 1 << 30), env!("CARGO_BIN_EXE_engine"), command, "."]);
    let output = capped.env("MIMALLOC_ARENA_RESERVE", "64MiB").current_dir(project.path()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
    Outcome { code: output.status.code().unwrap_or(-1), stdout, stderr }
}

#[test]
fn manifests_and_templates() {
    let project = Project::default();
    let doubling = String::from_iter((1..40).map(|n| format!("  v{n}: << vars.v{0} ~ vars.v{0} >>\n", n - 1)));
    let nesting = String::from_iter((1..60).map(|n| format!("  v{n}: << [vars.v{0}, vars.v{0}] >>\n", n - 1)));
    let large = "links: { a: { url: 'sqlite:a.db' } }\nvars:\n  b: << 'x' * 3000000 >>\n";
    let expression = |expression: &str| format!("vars:\n  a: << {expression} >>");
    for (name, text) in [
        ("a.yaml", format!("vars:\n  v0: x\n{doubling}")),
        ("a.yaml", format!("vars:\n  v0: x\n{nesting}  all: << vars.v59 | string >>")),
        ("a.yaml", expression("'x' | indent(9999999999, true)")),
        ("a.yaml", expression("'%9999999999d' | format(1)")),
        ("a.yaml", expression("[1] | batch(9999999999, 0)")),
        ("a.yaml", expression("[[1] * 99999] * 99999")),
        ("a.yaml", expression("([[1] * 99999] * 99999) ~ ''")),
        ("a.yaml", expression("99999 * [range(99999)] == 99999 * [range(99999)]")),
        ("a.yaml", expression("[1] | batch(9999, range(99999)) | pprint")),
        ("a.yaml", expression("range(9999) | map('attr', 'x') | map('default', range(99999)) | string")),
        ("a.yaml", expression("('x' * 99999) | replace('x', 'y' * 99999)")),
        ("a.yaml", expression(&format!("{}1{}", "(".repeat(900), ")".repeat(900)))),
        ("a.yaml", format!("vars:\n  a:\n    {}1", "- ".repeat(100_000))),
        ("a.yaml", expression("(['x' * 3000000] * 2000) | join")),
        ("a.yaml", format!("{large}{}", String::from_iter((0..400).map(|n| format!("  v{n}: << 'x' * 4000000 >>\n"))))),
        (
            "a.yaml",
            format!("{large}jobs: {{ a: {{ for_each: << range(10000) >>, link: a, sql: select << vars.b >> }} }}"),
        ),
        ("a.yaml", format!("vars: {{{}}}", "a: 1,".repeat(3000))),
        ("a.toml", format!("a = [{}]", "1,".repeat(8_000_000))),
        ("a.toml", format!("a = {}", "[".repeat(100_000))),
        ("a.toml", format!("[{}a]", "a.".repeat(100_000))),
    ] {
        let outcome = capped(project.write("a.yaml", "").write("a.toml", "").write(name, &text), "validate");
        assert_eq!(outcome.code, 2, "{text:.200}\n{:.2000}", outcome.stderr);
        assert_mentions(&outcome.stderr, &[name]);
    }
    for item in ["[\"]\",", "[''']',", "[ #]\n"] {
        project.write("a.toml", "").write("a.yaml", &format!("vars:\n  a: {}", item.repeat(20_000)));
        assert_mentions(&capped(&project, "validate").expect(2).stderr, &["1000 brackets"]);
    }
    std::fs::File::create(project.path().join("a.toml")).unwrap().set_len(4 << 30).unwrap();
    assert_mentions(&capped(&project, "validate").expect(2).stderr, &["a.toml", "16 MiB"]);
}

/// Each file is small, and holds one value of 2 GiB, or one that nests without end.
const BOMBS: &str = r#"
import struct
piece = pa.compress(b'a' * (1 << 24), 'zstd', asbytes=True)
def bomb(start): return pa.compress(start, 'zstd', asbytes=True) + piece * 128
def long(n):
    n, out = n << 1, b''
    while n > 127: n, out = n >> 7, out + bytes([n & 127 | 128])
    return out + bytes([n])
def text(s): return long(len(s)) + s
open('a.csv.zst', 'wb').write(bomb(b'id\n"'))
open('a.jsonl.zst', 'wb').write(bomb(b'{"a": "'))
open('a.hive.zst', 'wb').write(bomb(b'a'))
block = bomb(long(1 << 31))
head = b'Obj\x01' + long(2) + text(b'avro.schema') + text(b'"string"') + text(b'avro.codec') + text(b'zstandard') + long(0)
open('a.avro', 'wb').write(head + b's' * 16 + long(1) + text(block) + b's' * 16)
for name, start, field in [('csv', b'a\n', b','), ('head.csv', b'', b','), ('hive', b'', b'\x01'), ('jsonl', b'{', b'"a":1,')]:
    open(f'wide.{name}.zst', 'wb').write(pa.compress(start + field * (40_000_000 // len(field)) + b'1\n', 'zstd', asbytes=True))
chunk = pa.compress(bytes(1 << 22), 'zstd', asbytes=True)
footer = ((len(chunk) << 1).to_bytes(3, 'little') + chunk) * 512
script = b'\x08' + long(len(footer) // 2) + b'\x10\x05\x18' + long(1 << 21)
open('a.orc', 'wb').write(b'ORC' + footer + script + bytes([len(script)]))
def parquet(name, footer): open(name, 'wb').write(b'PAR1' + footer + struct.pack('<I', len(footer)) + b'PAR1')
def schema(*children):
    nodes = b''.join(b'\x35\x00\x18\x01a\x15' + long(count) + b'\x00' for count in children)
    return b'\x15\x02\x19\xfc' + long(len(children) // 2) + nodes + b'\x16\x00'
parquet('groups.parquet', schema(1, 0) + b'\x19\xfc' + long(1 << 29) + b'\x00')
parquet('children.parquet', schema(2**31 - 1, 0) + b'\x19\x0c\x00')
parquet('deep.parquet', schema(*[1] * 4999, 0) + b'\x19\x0c\x00')
open('deep.jsonl', 'w').write('{"a": ' + '[' * 1000000 + '\n')
"#;

#[test]
fn rows_and_decompression() {
    let project = Project::between("file:.", "file:out");
    python(project.path(), BOMBS);
    for (name, limit) in [
        ("a.csv.zst", "128 MiB"),
        ("a.jsonl.zst", "128 MiB"),
        ("a.hive.zst", "128 MiB"),
        ("a.avro", "256 MiB"),
        ("wide.csv.zst", "100000 fields"),
        ("wide.head.csv.zst", "100000 fields"),
        ("wide.hive.zst", "100000 fields"),
        ("wide.jsonl.zst", "100000 fields"),
        ("a.orc", "64 MiB"),
        ("groups.parquet", "counts more"),
        ("children.parquet", "counts more"),
        ("deep.parquet", "300 levels"),
        ("deep.jsonl", "line 1"),
    ] {
        let outcome = capped(project.job(&format!("path: {name}"), "path: a.csv, mode: replace"), "apply");
        assert_mentions(&outcome.expect(1).stderr, &[name, limit]);
    }
}
