//! HDFS: the cluster's own settings, and who writes.

use super::Rig;
use crate::support::{Server, setting};

#[test]
fn an_ha_name_finds_the_active_namenode() {
    let (rig, settings) = (Rig::new(Server::Hdfs), setting("HADOOP_CONF_DIR"));
    for server in ["cluster", ""] {
        rig.send(&format!("hdfs://{server}/{}", rig.remote.name()), &[("HADOOP_CONF_DIR", &settings)]).succeeded();
    }
    rig.send("hdfs:///folder", &[]).failed(&["HADOOP_CONF_DIR"]);
}

#[test]
fn the_user_comes_from_the_url_or_the_variable() {
    let rig = Rig::new(Server::Hdfs);
    for (url, owner) in [(rig.remote.url(), "ann"), (rig.remote.url().replace("//", "//bob@"), "bob")] {
        rig.send(&url, &[("HADOOP_USER_NAME", "ann")]).succeeded();
        let code = "print(json.loads(client.ask('GET', 't.csv', 'GETFILESTATUS'))['FileStatus']['owner'])";
        assert_eq!(rig.remote.client(code), owner);
    }
}
