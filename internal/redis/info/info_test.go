package info

import (
	"slices"
	"testing"
)

func TestValkeyWithIOThreadsIsJudgedByActiveTime(t *testing.T) {
	got := Parse("redis_version:7.2.4\r\nvalkey_version:9.1.0\r\nserver_mode:cluster\r\nio_threads_active:1\r\n" +
		"used_cpu_sys_main_thread:40\r\nused_cpu_user_main_thread:60\r\nused_active_time_main_thread:7.5\r\n")
	if got.Server() != "Valkey 9.1.0" || got.Mode != Cluster || got.BusySeconds != 7.5 {
		t.Errorf("it is %+v", got)
	}
}

func TestOnlyServersCountAsReplicas(t *testing.T) {
	got := Parse("role:master\r\nslave0:ip=::1,port=7002,state=online,offset=1,lag=0,type=replica\r\n" +
		"slave1:ip=10.0.0.9,port=0,state=online\r\n")
	if !slices.Equal(got.Replicas, []string{"[::1]:7002"}) || got.HasCPU {
		t.Errorf("it is %+v", got)
	}
}
