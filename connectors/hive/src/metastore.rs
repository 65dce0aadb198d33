//! The metastore's calls, all of which Hive 2.3 to 4 have. Numbers are the fields of `hive_metastore.thrift`.

use std::io::{BufReader, BufWriter};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use engine_contract::{Error, ErrorKind, Listed, Result};
use engine_files::table::blocking;
use engine_sql::Idle;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType, TOutputProtocol,
};

use crate::table::{Name, Table};
use crate::wire::{Properties, Struct, Wire};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Hive's own client waits as long.
const REPLY_TIMEOUT: Duration = Duration::from_secs(600);
const PARTITIONS_A_CALL: usize = 500;

pub struct Metastore {
    /// Each as `host:port`. The first that answers is used.
    hosts: Vec<String>,
    idle: Idle<TcpStream>,
}

/// Tries each of the host's addresses.
fn open(host: &str) -> std::io::Result<TcpStream> {
    let mut last = Err(std::io::ErrorKind::AddrNotAvailable.into());
    for address in host.to_socket_addrs()? {
        last = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT);
        if last.is_ok() {
            break;
        }
    }
    let stream = last?;
    stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
    stream.set_write_timeout(Some(REPLY_TIMEOUT))?;
    stream.set_nodelay(true).map(|()| stream)
}

fn exchange(stream: &TcpStream, method: &str, arguments: &Struct) -> thrift::Result<Struct> {
    let mut out = TBinaryOutputProtocol::new(BufWriter::new(stream), true);
    out.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 1))?;
    arguments.write(&mut out)?;
    out.flush()?;
    let mut input = TBinaryInputProtocol::new(BufReader::new(stream), true);
    match input.read_message_begin()?.message_type {
        TMessageType::Exception => Err(thrift::Error::read_application_error_from_in_protocol(&mut input)?.into()),
        _ => Struct::read(&mut input, 0),
    }
}

/// Who owns the tables and folders that the engine has the metastore make.
pub fn account() -> Option<String> {
    std::env::var("HADOOP_USER_NAME").ok().filter(|name| !name.is_empty()).or_else(|| whoami::username().ok())
}

/// Has the metastore make folders as the account that will move files into them, as Hive's own client does.
fn introduce(stream: TcpStream) -> thrift::Result<TcpStream> {
    let Some(user) = account() else { return Ok(stream) };
    match exchange(&stream, "set_ugi", &Struct([(1, user.as_str().into()), (2, Wire::texts([]))].into())) {
        Ok(_) | Err(thrift::Error::Application(_)) => Ok(stream),
        Err(error) => Err(error),
    }
}

/// A reply holds its result as field 0, or else the exception that the method declares under another number.
fn checked(method: &str, reply: Struct) -> Result<Struct> {
    match reply.0.keys().find(|id| **id != 0) {
        Some(id) => Err(Error::new(format!("the metastore refused `{method}`: {}", reply.inner(*id).text(1)))),
        None => Ok(reply),
    }
}

impl Name {
    fn and<const N: usize>(&self, more: [Wire; N]) -> Struct {
        Struct((1..).zip([self.database.as_str().into(), self.table.as_str().into()].into_iter().chain(more)).collect())
    }
}

impl Metastore {
    pub fn new(hosts: Vec<String>) -> Arc<Self> {
        Arc::new(Self { hosts, idle: Idle::default() })
    }

    fn connect(&self) -> Result<TcpStream> {
        let mut causes = Vec::new();
        for host in &self.hosts {
            match open(host) {
                Ok(stream) => return Ok(stream),
                Err(error) => causes.push(format!("{host}: {error}")),
            }
        }
        Err(Error::of(ErrorKind::Disconnected, format!("cannot connect to the metastore at {}", causes.join("; ")))
            .help("check the link's `url`, and that the metastore runs"))
    }

    /// Every call can be made twice, so one on a connection that has lain idle and fails is made on a new one.
    async fn call(self: &Arc<Self>, method: &'static str, arguments: Struct) -> Result<Struct> {
        let own = self.clone();
        blocking(move || {
            let on = |stream: TcpStream| exchange(&stream, method, &arguments).inspect(|_| own.idle.put(stream));
            let reply = match own.idle.take().map(on) {
                Some(Ok(reply)) => Ok(reply),
                _ => introduce(own.connect()?).and_then(on),
            };
            reply.map_err(|error| match error {
                thrift::Error::Application(error) => {
                    Error::new(format!("the metastore refused `{method}`: {}", error.message))
                        .help("it needs Hive 2.3 or later")
                }
                error => Error::of(
                    ErrorKind::Disconnected,
                    format!("the metastore did not answer `{method}`: {error}"),
                )
                .help("the `url` has to name the metastore's Thrift port, without Kerberos or TLS; not HiveServer2's"),
            })
        })
        .await
    }

    async fn ask(self: &Arc<Self>, method: &'static str, arguments: Struct) -> Result<Struct> {
        checked(method, self.call(method, arguments).await?)
    }

    /// `None` if the reply is the exception with the number `spared`.
    async fn try_ask(self: &Arc<Self>, method: &'static str, arguments: Struct, spared: i16) -> Result<Option<Struct>> {
        let reply = self.call(method, arguments).await?;
        (!reply.0.contains_key(&spared)).then(|| checked(method, reply)).transpose()
    }

    pub async fn database_location(self: &Arc<Self>, database: &str) -> Result<String> {
        let reply = self.try_ask("get_database", [(1, database.into())].into(), 1).await?.ok_or_else(|| {
            Error::new(format!("the metastore has no database `{database}`"))
                .help(format!("create it, as with `CREATE DATABASE {database} LOCATION '…'`"))
        })?;
        Ok(reply.inner(0).text(3))
    }

    pub async fn table(self: &Arc<Self>, name: &Name) -> Result<Option<Table>> {
        let reply = self.try_ask("get_table_req", [(1, name.and([]).into())].into(), 2).await?;
        Ok(reply.map(|reply| Table(reply.inner(0).inner(1))))
    }

    pub async fn tables(self: &Arc<Self>, default: &str) -> Result<Vec<Listed>> {
        let reply = self.ask("get_table_meta", [(1, "*".into()), (2, "*".into()), (3, Wire::texts([]))].into()).await?;
        let listed =
            reply.structs(0).into_iter().filter(|meta| !["sys", "information_schema"].contains(&&*meta.text(1)));
        let listed = listed.map(|meta| Listed {
            schema: meta.text(1),
            name: meta.text(2),
            in_default_schema: meta.text(1) == default,
            derived: meta.text(3).ends_with("VIEW"),
        });
        Ok(listed.collect())
    }

    /// Each as its folder's path, such as `day=2024-01-01/region=eu`.
    pub async fn partition_names(self: &Arc<Self>, name: &Name) -> Result<Vec<String>> {
        Ok(self.ask("get_partition_names", name.and([Wire::I16(-1)])).await?.texts(0))
    }

    /// Those of them that exist, in any order.
    pub async fn partitions(self: &Arc<Self>, name: &Name, names: &[String]) -> Result<Vec<Struct>> {
        let mut all = Vec::new();
        for names in names.chunks(PARTITIONS_A_CALL) {
            all.append(&mut self.ask("get_partitions_by_names", name.and([Wire::texts(names)])).await?.structs(0));
        }
        Ok(all)
    }

    /// It is no error if the table exists.
    pub async fn create(self: &Arc<Self>, table: Table) -> Result<()> {
        self.try_ask("create_table", [(1, table.0.into())].into(), 1).await.map(drop)
    }

    pub async fn alter(self: &Arc<Self>, name: &Name, table: Table, context: &Properties) -> Result<()> {
        let arguments = name.and([table.0.into(), Struct::from([(1, context.into())]).into()]);
        self.ask("alter_table_with_environment_context", arguments).await.map(drop)
    }

    /// In one transaction. Those that exist are left alone.
    pub async fn add_partitions(self: &Arc<Self>, name: &Name, partitions: Vec<Struct>) -> Result<()> {
        let request = name.and([Wire::structs(partitions), Wire::Bool(true), Wire::Bool(false)]);
        self.ask("add_partitions_req", [(1, request.into())].into()).await.map(drop)
    }

    pub async fn alter_partitions(self: &Arc<Self>, name: &Name, partitions: Vec<Struct>) -> Result<()> {
        self.ask("alter_partitions", name.and([Wire::structs(partitions)])).await.map(drop)
    }

    /// Its files stay. It is no error if there is none.
    pub async fn drop_partition(self: &Arc<Self>, name: &Name, partition: &str) -> Result<()> {
        self.try_ask("drop_partition_by_name", name.and([partition.into(), Wire::Bool(false)]), 1).await.map(drop)
    }
}
