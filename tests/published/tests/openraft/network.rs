//! openraft's calls, over TCP. Each message is its length and then its contents.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse, VoteRequest,
    VoteResponse,
};
use openraft::type_config::alias::{LogIdOf, SnapshotOf, VoteOf};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sim_raft::kv::Store;
use sim_raft::wire::PEER_PORT;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::storage::State;
use crate::{Raft, Types};

#[derive(Serialize, Deserialize)]
enum Call {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, State),
}

/// openraft leaves the form of its `AppendError` to the transport.
#[derive(Serialize, Deserialize)]
enum Refusal {
    Conflict(LogIdOf<Types>, Option<Vec<LogIdOf<Types>>>),
    HigherVote(VoteOf<Types>),
}

impl Refusal {
    fn of(error: AppendError<Types>) -> Refusal {
        match error {
            AppendError::Conflict { log_id, hint } => {
                Refusal::Conflict(log_id, hint.map(|hint| hint.log_ids))
            }
            AppendError::HigherVote(vote) => Refusal::HigherVote(vote),
        }
    }

    fn into_error(self) -> AppendError<Types> {
        match self {
            Refusal::Conflict(log_id, hint) => {
                AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) }
            }
            Refusal::HigherVote(vote) => AppendError::HigherVote(vote),
        }
    }
}

pub async fn serve(raft: Raft) {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PEER_PORT)).await.unwrap();
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(converse(raft.clone(), stream));
        }
    }
}

async fn converse(raft: Raft, mut stream: TcpStream) -> io::Result<()> {
    loop {
        match read(&mut stream).await? {
            Call::Append(call) => {
                write(&mut stream, raft.append_entries(call).await.unwrap().map_err(Refusal::of))
                    .await
            }
            Call::Vote(call) => write(&mut stream, raft.vote(call).await.unwrap()).await,
            Call::Snapshot(vote, state) => {
                let answer = raft.install_full_snapshot(vote, state.into_snapshot()).await;
                write(&mut stream, answer.unwrap()).await
            }
        }?;
    }
}

async fn write(stream: &mut TcpStream, message: impl Serialize) -> io::Result<()> {
    let contents = postcard::to_stdvec(&message).unwrap();
    stream.write_all(&[&(contents.len() as u32).to_be_bytes(), &contents[..]].concat()).await
}

async fn read<T: DeserializeOwned>(stream: &mut TcpStream) -> io::Result<T> {
    let mut contents = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut contents).await?;
    Ok(postcard::from_bytes(&contents).unwrap())
}

pub struct Peers(pub Vec<IpAddr>);

impl RaftNetworkFactory<Types> for Peers {
    type Network = Peer;

    async fn new_client(&mut self, target: u64, _: &EmptyNode) -> Peer {
        Peer { address: self.0[target as usize], idle: None }
    }
}

pub struct Peer {
    address: IpAddr,
    /// A call that fails or is dropped takes its connection with it.
    idle: Option<TcpStream>,
}

impl Peer {
    async fn call<T: DeserializeOwned>(
        &mut self,
        call: Call,
        option: RPCOption,
    ) -> Result<T, Unreachable<Types>> {
        let exchange = async {
            let mut stream = match self.idle.take() {
                Some(stream) => stream,
                None => TcpStream::connect((self.address, PEER_PORT)).await?,
            };
            write(&mut stream, call).await?;
            let answer = read(&mut stream).await?;
            self.idle = Some(stream);
            io::Result::Ok(answer)
        };
        // A new connection and a call take two round trips, which one heartbeat may not allow.
        let answer = timeout(option.hard_ttl() * 3, exchange).await;
        answer.unwrap_or_else(|late| Err(late.into())).map_err(|error| Unreachable::new(&error))
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Store;

    async fn append_entries(
        &mut self,
        call: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let answer: Result<_, Refusal> = self.call(Call::Append(call), option).await?;
        Ok(answer.map_err(Refusal::into_error))
    }

    async fn vote(
        &mut self,
        call: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(Call::Vote(call), option).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Store>,
        _cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        option: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let state = State { meta: snapshot.meta, store: snapshot.snapshot };
        Ok(self.call(Call::Snapshot(vote, state), option).await?)
    }
}
