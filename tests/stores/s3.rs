//! S3: credentials, folder markers and uploads.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::Rig;
use crate::support::{Cut, Proxy, Server, python};

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", "s3-s3cret-key")];

fn rig() -> (Rig, String, String) {
    let rig = Rig::new(Server::S3);
    let (url, endpoint) =
        (format!("s3://tests/{}", rig.remote.name()), format!("http://127.0.0.1:{}", rig.remote.port()));
    (rig, url, endpoint)
}

#[test]
fn the_aws_variables_and_files_work() {
    let (rig, url, endpoint) = rig();
    let at = ("AWS_ENDPOINT_URL", endpoint.as_str());
    rig.send(&url, &[at, KEYS[0], KEYS[1], ("AWS_REGION", "eu-west-1")]).succeeded();
    rig.send(&url.replace("s3:", "s3a:"), &[("AWS_ENDPOINT_URL_S3", &endpoint), KEYS[0], KEYS[1]]).succeeded();

    let credentials = "[default]\naws_access_key_id = x\naws_secret_access_key = wrong-s3cret\n\n\
                       [etl]\r\n# ours\r\naws_access_key_id=tester\r\naws_secret_access_key = s3-s3cret-key\r\n";
    rig.project.write(".aws/credentials", credentials);
    rig.send(&url, &[at, ("AWS_PROFILE", "etl")]).succeeded();
    rig.send(&url, &[at]).failed(&["InvalidAccessKeyId", "credentials"]);
    rig.send(&format!("{url}?profile=etl"), &[at, KEYS[0], ("AWS_SECRET_ACCESS_KEY", "wrong-s3cret")]).succeeded();
}

#[test]
fn a_session_token_is_sent() {
    let (rig, url, endpoint) = rig();
    let code = format!(
        "import boto3
sts = boto3.client('sts', endpoint_url={endpoint:?}, aws_access_key_id='tester', aws_secret_access_key='s3-s3cret-key', region_name='us-east-1')
given = sts.assume_role(RoleArn='arn:minio:iam:::role/any', RoleSessionName='test')['Credentials']
print(given['AccessKeyId'], given['SecretAccessKey'], given['SessionToken'])"
    );
    let given = python(rig.project.path(), &code);
    let [key, secret, token] = Vec::from_iter(given.split(' ')).try_into().unwrap();
    let send = |secret| {
        let keys = [("AWS_ACCESS_KEY_ID", key), ("AWS_SECRET_ACCESS_KEY", secret), ("AWS_SESSION_TOKEN", token)];
        rig.send(&format!("{url}?endpoint={endpoint}"), &keys)
    };
    send(secret).succeeded();
    assert!(!send("wrong-s3cret").failed(&["SignatureDoesNotMatch"]).contains(token));
}

#[test]
fn with_no_credentials_nothing_is_asked() {
    let (rig, url, _) = rig();
    let mock = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", mock.local_addr().unwrap());
    let mocks = [("AWS_ENDPOINT_URL", address.as_str()), ("AWS_METADATA_ENDPOINT", &address)];
    rig.send(&url, &mocks).failed(&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE", "credentials=role"]);
    rig.send(&url, &[mocks[0], mocks[1], KEYS[0]]).failed(&["its secret"]);
    mock.set_nonblocking(true).unwrap();
    assert_eq!(mock.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_wrong_url_names_its_fix() {
    let (rig, url) = (Rig::new(Server::S3), |rig: &Rig, old, new| rig.remote.url().replace(old, new));
    rig.send(&url(&rig, "@tests/", "@absent/"), &[]).failed(&["NoSuchBucket", "s3://absent/"]);
    rig.send(&url(&rig, "=http://", "="), &[]).failed(&["endpoint", "https://host:port"]);
    for (old, new, fix) in [("@tests/", "@tests:1/", "AWS_ENDPOINT_URL"), ("?", "?regoin=x&", "`region`")] {
        let outcome = rig.send(&url(&rig, old, new), &[]);
        assert!(outcome.code != 0 && outcome.stdout.contains(fix), "{outcome:?}");
    }
}

#[test]
fn folder_markers_are_no_files() {
    let rig = Rig::new(Server::S3);
    rig.remote.write([("d/sub/a.csv", "id\n1\n")]);
    rig.remote.client("for name in ['', 'd/', 'd/sub/', 'd/empty/', 'd/sub_$folder$', 'out/']: client.put(name, b'')");
    let job = rig.receiving(&rig.remote.url(), "path: d, format: csv").apply(&[]).succeeded();
    assert_eq!((&job["rows_read"], &job["warnings"]), (&1.into(), &serde_json::json!([])));
    rig.sending(&rig.remote.url(), "t.csv", "path: out, format: csv, mode: append").apply(&[]).succeeded();
    assert_eq!(rig.rows("out"), ["1"]);
}

#[test]
fn a_small_file_is_fetched_once() {
    let rig = Rig::new(Server::S3);
    rig.remote.write((0..30).map(|id| (format!("d/{id}.csv"), format!("id\n{id}\n"))));
    let proxy = Proxy::to(rig.remote.port(), Cut::Never);
    assert_eq!(rig.receiving(&rig.remote.url_at(proxy.port), "path: d").apply(&[]).written(), 30);
    // And asked once more whether it has changed.
    assert!(proxy.round_trips() <= 2 * 30 + 10, "{}", proxy.round_trips());
}

#[test]
fn a_killed_run_shows_nothing_and_its_upload_is_aborted() {
    let rig = Rig::new(Server::S3);
    rig.sending(&rig.remote.url(), "t.csv", "path: out, format: parquet, mode: append");
    rig.apply(&[("ENGINE_FAULT", "PublishMarked:kill")]).expect(137);
    assert!(!rig.remote.names("").iter().any(|name| name.contains("parquet")));
    assert_eq!(rig.remote.client("print(len(client.uploads()))"), "1");
    rig.apply(&[]).succeeded();
    assert_eq!(rig.remote.leftovers(), [""; 0]);
}

#[test]
fn a_commit_whose_upload_has_expired_is_an_error() {
    let (rig, to) = (Rig::new(Server::S3), "path: t.csv, mode: append");
    rig.send(&rig.remote.url(), &[]).succeeded();
    drop(rig.hold("<CompleteMultipartUpload", 2, to));
    rig.remote.client("client.expire_uploads()");
    rig.sending(&rig.remote.url(), "t.csv", to).apply(&[]).failed(&["t.csv", "was committed", "--full-refresh"]);
}

#[test]
fn a_role_is_asked_for_only_on_request() {
    let (rig, url, endpoint) = rig();
    let mock = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", mock.local_addr().unwrap());
    std::thread::spawn(move || {
        let keys = r#"{"AccessKeyId": "tester", "SecretAccessKey": "s3-s3cret-key", "Token": "", "Expiration": "2999-01-01T00:00:00Z"}"#;
        for (mut client, body) in mock.incoming().flatten().zip(["token", "role", keys]) {
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    // The mock is the proxy too, so a request for any other host could not leave the machine.
    let mocks = ["AWS_METADATA_ENDPOINT", "HTTP_PROXY", "http_proxy"].map(|name| (name, address.as_str()));
    let direct = ["NO_PROXY", "no_proxy"].map(|name| (name, "127.0.0.1"));
    rig.send(&format!("{url}?credentials=role&endpoint={endpoint}"), &[&mocks[..], &direct].concat()).succeeded();
}

#[test]
fn no_credentials_can_be_chosen() {
    let (rig, url, endpoint) = rig();
    let url = format!("{url}?credentials=none&endpoint={endpoint}");
    rig.send(&url, &[KEYS[0], KEYS[1], ("AWS_METADATA_ENDPOINT", &endpoint)]).failed(&["AccessDenied"]);
}
