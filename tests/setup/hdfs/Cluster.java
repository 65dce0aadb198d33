import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;

/** A standby NameNode, an active one and two DataNodes in one JVM. Arguments: folder, standby port, active port, web port. */
public class Cluster {
  public static void main(String[] arguments) throws Exception {
    Configuration settings = new HdfsConfiguration();
    settings.setBoolean("dfs.permissions.enabled", false);
    settings.setBoolean("dfs.namenode.edits.noeditlogchannelflush", true);
    // With two copies, a file may close before its DataNodes have reported, which spares a client's pause.
    settings.setInt("dfs.namenode.file.close.num-committed-allowed", 1);
    // Small files then have several blocks, and small folders several pages.
    settings.setLong("dfs.blocksize", 4 << 20);
    settings.setInt("dfs.ls.limit", 100);
    MiniDFSNNTopology.NSConf service = new MiniDFSNNTopology.NSConf("cluster")
        .addNN(new MiniDFSNNTopology.NNConf("standby").setIpcPort(Integer.parseInt(arguments[1])))
        .addNN(new MiniDFSNNTopology.NNConf("active")
            .setIpcPort(Integer.parseInt(arguments[2]))
            .setHttpPort(Integer.parseInt(arguments[3])));
    MiniDFSCluster cluster = new MiniDFSCluster.Builder(settings, new File(arguments[0]))
        .nnTopology(new MiniDFSNNTopology().addNameservice(service))
        .numDataNodes(2)
        .storagesPerDatanode(1)
        .build();
    cluster.transitionToActive(1);
    cluster.waitActive();
    new File(arguments[0], "ready").createNewFile();
    Thread.currentThread().join();
  }
}
