; Launches a program's kernels on a GPU, for Python and for C libraries. launcher.py lists the words
; of a GPU, of a session and of a kernel, and fills in the names that start with a dollar.
;
; A launch is only added to the session's list. A *flush* gives the list to the driver: at the end
; of the call, before a copy or a wait, before memory is freed, and when the list is full. The first
; time that a sequence of kernels is seen, they are launched one by one. From the second time on
; they are a graph, in which only the nodes whose words or sizes have changed are set again. OpenCL
; has no graphs.
;
; A launch with no function is a product for the vendor's BLAS, which blas.ll calls. It is flushed
; on its own, and so is in no graph.
;
; A session keeps its first failure, and then queues no more work until the next call begins.
;
; All that the driver takes is an integer or an address, and Linux passes each of those as it does
; a word. So one function makes the calls, and zeros fill up the arguments.

; How a launch starts in a list. The kernel's words follow.
%header = type {i64, i64, i64, i64, i64} ; function, number of words, threads, blocks, shared bytes
; CUDA_KERNEL_NODE_PARAMS_v2: function, grid, block, shared bytes, parameters, and three nulls.
%cuda_node = type {i64, [3 x i32], [3 x i32], i32, ptr, [3 x ptr]}
; hipKernelNodeParams: block, a null, function, grid, parameters, shared bytes.
%hip_node = type {[3 x i32], ptr, i64, [3 x i32], ptr, i32}

; CUgraphEdgeData: from CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, to the default port, and of the type
; CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC.
@programmatic_edge = internal constant [8 x i8] c"\01\00\01\00\00\00\00\00"
; The table's functions are not told their session, so each thread keeps its own under this key.
@session_key = internal global i32 0
@key_once = internal global i64 0

declare ptr @calloc(i64, i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare i32 @memcmp(ptr, ptr, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i32 @pthread_once(ptr, ptr)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i32)
declare i32 @pthread_setspecific(i32, ptr)

; Words --------------------------------------------------------------------------------------------

define internal ptr @at(ptr %words, i64 %n) alwaysinline {
  %place = getelementptr i64, ptr %words, i64 %n
  ret ptr %place
}

; The same as a word, for the driver to write to.
define internal i64 @place(ptr %words, i64 %n) alwaysinline {
  %place = call ptr @at(ptr %words, i64 %n)
  %word = ptrtoint ptr %place to i64
  ret i64 %word
}

define internal i64 @get(ptr %words, i64 %n) alwaysinline {
  %place = call ptr @at(ptr %words, i64 %n)
  %word = load i64, ptr %place
  ret i64 %word
}

define internal ptr @follow(ptr %words, i64 %n) alwaysinline {
  %word = call i64 @get(ptr %words, i64 %n)
  %address = inttoptr i64 %word to ptr
  ret ptr %address
}

define internal i1 @has(ptr %words, i64 %n) alwaysinline {
  %word = call i64 @get(ptr %words, i64 %n)
  %is_set = icmp ne i64 %word, 0
  ret i1 %is_set
}

define internal void @set(ptr %words, i64 %n, i64 %word) alwaysinline {
  %place = call ptr @at(ptr %words, i64 %n)
  store i64 %word, ptr %place
  ret void
}

define internal void @point(ptr %words, i64 %n, ptr %address) alwaysinline {
  %word = ptrtoint ptr %address to i64
  call void @set(ptr %words, i64 %n, i64 %word)
  ret void
}

; A word of the session's GPU.
define internal i64 @fact(ptr %s, i64 %n) alwaysinline {
  %gpu = call ptr @follow(ptr %s, i64 $GPU)
  %word = call i64 @get(ptr %gpu, i64 %n)
  ret i64 %word
}

define internal i1 @gpu_has(ptr %s, i64 %n) alwaysinline {
  %word = call i64 @fact(ptr %s, i64 %n)
  %is_set = icmp ne i64 %word, 0
  ret i1 %is_set
}

; The driver ---------------------------------------------------------------------------------------

; Note a failure, unless there has been one or the status is 0. Return whether all is still well.
define internal i1 @note(ptr %s, i64 %status, i64 %cause) noinline {
entry:
  %has_failed = call i1 @has(ptr %s, i64 $STATUS)
  br i1 %has_failed, label %before, label %now
before:
  ret i1 false
now:
  call void @set(ptr %s, i64 $STATUS, i64 %status)
  call void @set(ptr %s, i64 $CAUSE, i64 %cause)
  %is_well = icmp eq i64 %status, 0
  ret i1 %is_well
}

; Call the driver, even after a failure.
define internal i1 @insist(ptr %s, i64 %role, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e) noinline {
  %word = call i64 @fact(ptr %s, i64 %role)
  %function = inttoptr i64 %word to ptr
  %result = call i32 %function(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e)
  %status = zext i32 %result to i64
  %is_well = call i1 @note(ptr %s, i64 %status, i64 %role)
  ret i1 %is_well
}

; Call the driver, unless something has failed.
define internal i1 @drive(ptr %s, i64 %role, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e) noinline {
entry:
  %has_failed = call i1 @has(ptr %s, i64 $STATUS)
  br i1 %has_failed, label %skip, label %go
skip:
  ret i1 false
go:
  %is_well = call i1 @insist(ptr %s, i64 %role, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e)
  ret i1 %is_well
}

; Return the handle in one of the session's words, which the driver makes when it is first needed.
define internal i64 @made(ptr %s, i64 %n, i64 %role, i64 %b, i64 %c) noinline {
entry:
  %exists = call i1 @has(ptr %s, i64 %n)
  br i1 %exists, label %out, label %make
make:
  %place = call i64 @place(ptr %s, i64 %n)
  call i1 @drive(ptr %s, i64 %role, i64 %place, i64 %b, i64 %c, i64 0, i64 0)
  br label %out
out:
  %handle = call i64 @get(ptr %s, i64 %n)
  ret i64 %handle
}

; Give the driver back the handle in a word, if there is one.
define internal void @unmake(ptr %s, ptr %words, i64 %n, i64 %role) noinline {
entry:
  %exists = call i1 @has(ptr %words, i64 %n)
  br i1 %exists, label %destroy, label %out
destroy:
  %handle = call i64 @get(ptr %words, i64 %n)
  call i1 @insist(ptr %s, i64 %role, i64 %handle, i64 0, i64 0, i64 0, i64 0)
  call void @set(ptr %words, i64 %n, i64 0)
  br label %out
out:
  ret void
}

define internal i64 @event(ptr %s) alwaysinline {
  %event = call i64 @made(ptr %s, i64 $EVENT, i64 $new_event, i64 $untimed, i64 0)
  ret i64 %event
}

; Host memory that the GPU can copy to directly: room for a failure record.
define internal i64 @pinned(ptr %s) alwaysinline {
  %memory = call i64 @made(ptr %s, i64 $PINNED, i64 $pin, i64 $failure_bytes, i64 0)
  ret i64 %memory
}

define internal void @copy_in(ptr %s, i64 %stream, i64 %to, i64 %from, i64 %bytes) {
  %is_hip = call i1 @gpu_has(ptr %s, i64 $IS_HIP)
  %fourth = select i1 %is_hip, i64 $any_direction, i64 %stream
  call i1 @drive(ptr %s, i64 $copy, i64 %to, i64 %from, i64 %bytes, i64 %fourth, i64 %stream)
  ret void
}

; Fail if the caller is capturing the stream, as what comes next could not be replayed.
define internal i1 @refuses_capture(ptr %s) {
entry:
  %is_captured = call i1 @has(ptr %s, i64 $IS_CAPTURED)
  br i1 %is_captured, label %refuse, label %out
refuse:
  call i1 @note(ptr %s, i64 $CAPTURED, i64 0)
  br label %out
out:
  ret i1 %is_captured
}

; Launches -----------------------------------------------------------------------------------------

define internal ptr @next(ptr %launch) alwaysinline {
  %count = call i64 @get(ptr %launch, i64 1)
  %words = getelementptr %header, ptr %launch, i64 1
  %next = call ptr @at(ptr %words, i64 %count)
  ret ptr %next
}

define internal i64 @distance(ptr %start, ptr %end) alwaysinline {
  %low = ptrtoint ptr %start to i64
  %high = ptrtoint ptr %end to i64
  %bytes = sub i64 %high, %low
  ret i64 %bytes
}

; The driver takes the address of each of a kernel's words, and copies them before it returns.
define internal void @list_parameters(ptr %launch, ptr %parameters) {
entry:
  %count = call i64 @get(ptr %launch, i64 1)
  %words = getelementptr %header, ptr %launch, i64 1
  br label %each
each:
  %n = phi i64 [0, %entry], [%following, %each]
  %word = call ptr @at(ptr %words, i64 %n)
  call void @point(ptr %parameters, i64 %n, ptr %word)
  %following = add i64 %n, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %each, label %out, !llvm.loop !0
out:
  ret void
}

define internal void @launch_plainly(ptr %s, ptr %launch) noinline {
entry:
  %is_kernel = call i1 @has(ptr %launch, i64 0)
  br i1 %is_kernel, label %kernel, label %product
kernel:
  call void @launch_kernel(ptr %s, ptr %launch)
  ret void
product:
  %words = getelementptr %header, ptr %launch, i64 1
  call void @launch_product(ptr %s, ptr %words)
  ret void
}

define internal void @launch_kernel(ptr %s, ptr %launch) noinline {
  %function = call i64 @get(ptr %launch, i64 0)
  %count = call i64 @get(ptr %launch, i64 1)
  %threads = call i64 @get(ptr %launch, i64 2)
  %blocks = call i64 @get(ptr %launch, i64 3)
  %shared = call i64 @get(ptr %launch, i64 4)
  %parameters = alloca ptr, i64 %count
  call void @list_parameters(ptr %launch, ptr %parameters)
  %stream = call i64 @get(ptr %s, i64 $STREAM)
  %word = call i64 @fact(ptr %s, i64 $launch)
  %driver = inttoptr i64 %word to ptr
  %result = call i32 %driver(i64 %function, i64 %blocks, i64 1, i64 1, i64 %threads, i64 1, i64 1,
                             i64 %shared, i64 %stream, ptr %parameters, ptr null)
  %status = zext i32 %result to i64
  call i1 @note(ptr %s, i64 %status, i64 $launch)
  ret void
}

; Launch between two events, and add the launch's number and those to the session's timings.
define internal void @launch_timed(ptr %s, ptr %launch) noinline {
entry:
  %old = call ptr @follow(ptr %s, i64 $TIMINGS)
  %count = call i64 @get(ptr %s, i64 $TIMING_COUNT)
  %more = add i64 %count, 1
  %bytes = mul i64 %more, 24
  %timings = call ptr @realloc(ptr %old, i64 %bytes)
  %is_refused = icmp eq ptr %timings, null
  br i1 %is_refused, label %refused, label %go
refused:
  call i1 @note(ptr %s, i64 $NO_HOST_MEMORY, i64 0)
  ret void
go:
  call void @point(ptr %s, i64 $TIMINGS, ptr %timings)
  call void @set(ptr %s, i64 $TIMING_COUNT, i64 %more)
  %timing = getelementptr [3 x i64], ptr %timings, i64 %count
  store [3 x i64] zeroinitializer, ptr %timing
  %words = getelementptr %header, ptr %launch, i64 1
  %number = call i64 @get(ptr %words, i64 $ARGUMENT_LAUNCH)
  call void @set(ptr %timing, i64 0, i64 %number)
  %start = call i64 @timing_event(ptr %s, ptr %timing, i64 1)
  %end = call i64 @timing_event(ptr %s, ptr %timing, i64 2)
  %stream = call i64 @get(ptr %s, i64 $STREAM)
  call i1 @drive(ptr %s, i64 $record, i64 %start, i64 %stream, i64 0, i64 0, i64 0)
  call void @launch_plainly(ptr %s, ptr %launch)
  call i1 @drive(ptr %s, i64 $record, i64 %end, i64 %stream, i64 0, i64 0, i64 0)
  ret void
}

; Make an event that keeps its time.
define internal i64 @timing_event(ptr %s, ptr %timing, i64 %n) alwaysinline {
  %place = call i64 @place(ptr %timing, i64 %n)
  call i1 @drive(ptr %s, i64 $new_event, i64 %place, i64 0, i64 0, i64 0, i64 0)
  %event = call i64 @get(ptr %timing, i64 %n)
  ret i64 %event
}

define internal void @launch_each(ptr %s, ptr %start, ptr %end) {
entry:
  %is_timed = call i1 @has(ptr %s, i64 $IS_TIMED)
  %how = select i1 %is_timed, ptr @launch_timed, ptr @launch_plainly
  br label %each
each:
  %launch = phi ptr [%start, %entry], [%next, %each]
  call void %how(ptr %s, ptr %launch)
  %next = call ptr @next(ptr %launch)
  %is_last = icmp eq ptr %next, %end
  %has_failed = call i1 @has(ptr %s, i64 $STATUS)
  %stops = or i1 %is_last, %has_failed
  br i1 %stops, label %out, label %each
out:
  ret void
}

; Graphs -------------------------------------------------------------------------------------------

define internal void @set_extent(ptr %extent, i64 %size) alwaysinline {
  %narrow = trunc i64 %size to i32
  %sizes = insertvalue [3 x i32] [i32 1, i32 1, i32 1], i32 %narrow, 0
  store [3 x i32] %sizes, ptr %extent
  ret void
}

; Fill in the vendor's description of a kernel node.
define internal i64 @describe(ptr %s, ptr %launch, ptr %node, ptr %parameters) noinline {
entry:
  call void @list_parameters(ptr %launch, ptr %parameters)
  store %cuda_node zeroinitializer, ptr %node
  %is_hip = call i1 @gpu_has(ptr %s, i64 $IS_HIP)
  br i1 %is_hip, label %hip, label %cuda
cuda:
  %cuda_grid = getelementptr %cuda_node, ptr %node, i64 0, i32 1
  %cuda_block = getelementptr %cuda_node, ptr %node, i64 0, i32 2
  %cuda_shared = getelementptr %cuda_node, ptr %node, i64 0, i32 3
  %cuda_parameters = getelementptr %cuda_node, ptr %node, i64 0, i32 4
  br label %fill
hip:
  %hip_function = getelementptr %hip_node, ptr %node, i64 0, i32 2
  %hip_grid = getelementptr %hip_node, ptr %node, i64 0, i32 3
  %hip_parameters = getelementptr %hip_node, ptr %node, i64 0, i32 4
  %hip_shared = getelementptr %hip_node, ptr %node, i64 0, i32 5
  br label %fill
fill:
  %to_function = phi ptr [%node, %cuda], [%hip_function, %hip]
  %to_grid = phi ptr [%cuda_grid, %cuda], [%hip_grid, %hip]
  %to_block = phi ptr [%cuda_block, %cuda], [%node, %hip]
  %to_shared = phi ptr [%cuda_shared, %cuda], [%hip_shared, %hip]
  %to_parameters = phi ptr [%cuda_parameters, %cuda], [%hip_parameters, %hip]
  %function = call i64 @get(ptr %launch, i64 0)
  %threads = call i64 @get(ptr %launch, i64 2)
  %blocks = call i64 @get(ptr %launch, i64 3)
  %shared = call i64 @get(ptr %launch, i64 4)
  %narrow = trunc i64 %shared to i32
  store i64 %function, ptr %to_function
  call void @set_extent(ptr %to_grid, i64 %blocks)
  call void @set_extent(ptr %to_block, i64 %threads)
  store i32 %narrow, ptr %to_shared
  store ptr %parameters, ptr %to_parameters
  %word = ptrtoint ptr %node to i64
  ret i64 %word
}

; Add the launch as the graph's node number `n`, after the one before it.
define internal void @add_node(ptr %s, ptr %graph, ptr %launch, i64 %n) noinline {
entry:
  %count = call i64 @get(ptr %launch, i64 1)
  %node = alloca %cuda_node
  %parameters = alloca ptr, i64 %count
  %described = call i64 @describe(ptr %s, ptr %launch, ptr %node, ptr %parameters)
  %handle = call i64 @get(ptr %graph, i64 $GRAPH_HANDLE)
  %nodes = call ptr @follow(ptr %graph, i64 $GRAPH_NODES)
  %own = call i64 @place(ptr %nodes, i64 %n)
  %before = sub i64 %own, 8
  %follows = icmp ne i64 %n, 0
  %is_programmatic = call i1 @has(ptr %graph, i64 $GRAPH_IS_PROGRAMMATIC)
  %overlaps = and i1 %follows, %is_programmatic
  %waits = xor i1 %follows, %overlaps
  %edges = zext i1 %waits to i64
  %from = select i1 %waits, i64 %before, i64 0
  call i1 @drive(ptr %s, i64 $add_node, i64 %own, i64 %handle, i64 %from, i64 %edges, i64 %described)
  br i1 %overlaps, label %join, label %out
join:
  %kind = ptrtoint ptr @programmatic_edge to i64
  call i1 @drive(ptr %s, i64 $add_edges, i64 %handle, i64 %before, i64 %own, i64 %kind, i64 1)
  br label %out
out:
  ret void
}

; Set a node's parameters for the launches to come. Those that are queued keep theirs.
define internal i1 @set_node(ptr %s, ptr %graph, ptr %launch, i64 %n) noinline {
  %count = call i64 @get(ptr %launch, i64 1)
  %node = alloca %cuda_node
  %parameters = alloca ptr, i64 %count
  %described = call i64 @describe(ptr %s, ptr %launch, ptr %node, ptr %parameters)
  %executable = call i64 @get(ptr %graph, i64 $GRAPH_EXECUTABLE)
  %nodes = call ptr @follow(ptr %graph, i64 $GRAPH_NODES)
  %own = call i64 @get(ptr %nodes, i64 %n)
  %is_well = call i1 @drive(ptr %s, i64 $set_node, i64 %executable, i64 %own, i64 %described,
                            i64 0, i64 0)
  ret i1 %is_well
}

; The driver lets a graph that is running finish.
define internal void @forget(ptr %s, ptr %graph) noinline {
  call void @unmake(ptr %s, ptr %graph, i64 $GRAPH_EXECUTABLE, i64 $end_executable)
  call void @unmake(ptr %s, ptr %graph, i64 $GRAPH_HANDLE, i64 $end_graph)
  %list = call ptr @follow(ptr %graph, i64 $GRAPH_LIST)
  call void @free(ptr %list)
  store [$graph_words x i64] zeroinitializer, ptr %graph
  ret void
}

; Keep a copy of the list, with room after it for a node for each launch.
define internal void @remember(ptr %s, ptr %graph, ptr %start, i64 %bytes, i64 %programmatic) {
entry:
  call void @forget(ptr %s, ptr %graph)
  %list = call ptr @calloc(i64 2, i64 %bytes)
  %is_refused = icmp eq ptr %list, null
  br i1 %is_refused, label %out, label %keep
keep:
  call void @llvm.memcpy.p0.p0.i64(ptr %list, ptr %start, i64 %bytes, i1 false)
  %nodes = getelementptr i8, ptr %list, i64 %bytes
  call void @point(ptr %graph, i64 $GRAPH_LIST, ptr %list)
  call void @point(ptr %graph, i64 $GRAPH_NODES, ptr %nodes)
  call void @set(ptr %graph, i64 $GRAPH_BYTES, i64 %bytes)
  call void @set(ptr %graph, i64 $GRAPH_IS_PROGRAMMATIC, i64 %programmatic)
  br label %out
out:
  ret void
}

define internal void @build(ptr %s, ptr %graph, ptr %start, ptr %end) {
entry:
  %list = call ptr @follow(ptr %graph, i64 $GRAPH_LIST)
  %bytes = call i64 @distance(ptr %start, ptr %end)
  call void @llvm.memcpy.p0.p0.i64(ptr %list, ptr %start, i64 %bytes, i1 false)
  %for_handle = call i64 @place(ptr %graph, i64 $GRAPH_HANDLE)
  call i1 @drive(ptr %s, i64 $new_graph, i64 %for_handle, i64 0, i64 0, i64 0, i64 0)
  br label %each
each:
  %launch = phi ptr [%start, %entry], [%next, %each]
  %n = phi i64 [0, %entry], [%following, %each]
  call void @add_node(ptr %s, ptr %graph, ptr %launch, i64 %n)
  %next = call ptr @next(ptr %launch)
  %following = add i64 %n, 1
  %is_last = icmp eq ptr %next, %end
  br i1 %is_last, label %finish, label %each
finish:
  %handle = call i64 @get(ptr %graph, i64 $GRAPH_HANDLE)
  %for_executable = call i64 @place(ptr %graph, i64 $GRAPH_EXECUTABLE)
  %is_well = call i1 @drive(ptr %s, i64 $instantiate, i64 %for_executable, i64 %handle, i64 0,
                            i64 0, i64 0)
  br i1 %is_well, label %out, label %undo
undo:
  call void @forget(ptr %s, ptr %graph)
  br label %out
out:
  ret void
}

; Set the nodes that differ from the list. The graph's own list always says what its nodes have.
define internal void @update(ptr %s, ptr %graph, ptr %start, ptr %end) {
entry:
  %list = call ptr @follow(ptr %graph, i64 $GRAPH_LIST)
  br label %each
each:
  %launch = phi ptr [%start, %entry], [%next, %done]
  %n = phi i64 [0, %entry], [%following, %done]
  %next = call ptr @next(ptr %launch)
  %offset = call i64 @distance(ptr %start, ptr %launch)
  %bytes = call i64 @distance(ptr %launch, ptr %next)
  %known = getelementptr i8, ptr %list, i64 %offset
  %order = call i32 @memcmp(ptr %known, ptr %launch, i64 %bytes)
  %is_same = icmp eq i32 %order, 0
  br i1 %is_same, label %done, label %change
change:
  %is_well = call i1 @set_node(ptr %s, ptr %graph, ptr %launch, i64 %n)
  br i1 %is_well, label %changed, label %out
changed:
  call void @llvm.memcpy.p0.p0.i64(ptr %known, ptr %launch, i64 %bytes, i1 false)
  br label %done
done:
  %following = add i64 %n, 1
  %is_last = icmp eq ptr %next, %end
  br i1 %is_last, label %out, label %each
out:
  ret void
}

; Return whether the graph has the list's kernels, in that order. A kernel has one number of words.
define internal i1 @matches(ptr %graph, ptr %start, ptr %end, i64 %programmatic) {
entry:
  %bytes = call i64 @distance(ptr %start, ptr %end)
  %own_bytes = call i64 @get(ptr %graph, i64 $GRAPH_BYTES)
  %own_edges = call i64 @get(ptr %graph, i64 $GRAPH_IS_PROGRAMMATIC)
  %same_bytes = icmp eq i64 %bytes, %own_bytes
  %same_edges = icmp eq i64 %programmatic, %own_edges
  %may = and i1 %same_bytes, %same_edges
  %list = call ptr @follow(ptr %graph, i64 $GRAPH_LIST)
  br i1 %may, label %each, label %no
each:
  %launch = phi ptr [%start, %entry], [%next, %same]
  %offset = call i64 @distance(ptr %start, ptr %launch)
  %known = getelementptr i8, ptr %list, i64 %offset
  %function = call i64 @get(ptr %launch, i64 0)
  %own_function = call i64 @get(ptr %known, i64 0)
  %is_same = icmp eq i64 %function, %own_function
  br i1 %is_same, label %same, label %no
same:
  %next = call ptr @next(ptr %launch)
  %is_last = icmp eq ptr %next, %end
  br i1 %is_last, label %yes, label %each
yes:
  ret i1 true
no:
  ret i1 false
}

define internal ptr @graph(ptr %s, i64 %n) alwaysinline {
  %graphs = call ptr @at(ptr %s, i64 $GRAPHS)
  %graph = getelementptr [$graph_words x i64], ptr %graphs, i64 %n
  ret ptr %graph
}

; Launch the list as a graph if its kernels have been seen. Else they replace the graph that has
; been unused for longest.
define internal void @replay(ptr %s, ptr %start, ptr %end) {
entry:
  %is_wanted = call i1 @has(ptr %s, i64 $IS_PROGRAMMATIC)
  %is_offered = call i1 @gpu_has(ptr %s, i64 $add_edges)
  %is_programmatic = and i1 %is_wanted, %is_offered
  %programmatic = zext i1 %is_programmatic to i64
  %before = call i64 @get(ptr %s, i64 $CLOCK)
  %now = add i64 %before, 1
  call void @set(ptr %s, i64 $CLOCK, i64 %now)
  %first = call ptr @graph(ptr %s, i64 0)
  br label %each
each:
  %n = phi i64 [0, %entry], [%following, %other]
  %oldest = phi ptr [%first, %entry], [%older, %other]
  %graph = call ptr @graph(ptr %s, i64 %n)
  %is_it = call i1 @matches(ptr %graph, ptr %start, ptr %end, i64 %programmatic)
  br i1 %is_it, label %seen, label %other
other:
  %used = call i64 @get(ptr %graph, i64 $GRAPH_USED)
  %least = call i64 @get(ptr %oldest, i64 $GRAPH_USED)
  %is_older = icmp ult i64 %used, %least
  %older = select i1 %is_older, ptr %graph, ptr %oldest
  %following = add i64 %n, 1
  %more = icmp ult i64 %following, $most_graphs
  br i1 %more, label %each, label %new, !llvm.loop !0
new:
  call void @launch_each(ptr %s, ptr %start, ptr %end)
  %bytes = call i64 @distance(ptr %start, ptr %end)
  call void @remember(ptr %s, ptr %older, ptr %start, i64 %bytes, i64 %programmatic)
  call void @set(ptr %older, i64 $GRAPH_USED, i64 %now)
  ret void
seen:
  call void @set(ptr %graph, i64 $GRAPH_USED, i64 %now)
  %is_built = call i1 @has(ptr %graph, i64 $GRAPH_EXECUTABLE)
  %prepare = select i1 %is_built, ptr @update, ptr @build
  call void %prepare(ptr %s, ptr %graph, ptr %start, ptr %end)
  %executable = call i64 @get(ptr %graph, i64 $GRAPH_EXECUTABLE)
  %stream = call i64 @get(ptr %s, i64 $STREAM)
  call i1 @drive(ptr %s, i64 $launch_graph, i64 %executable, i64 %stream, i64 0, i64 0, i64 0)
  ret void
}

; Give the driver the launches between two words of the list.
define internal void @submit(ptr %s, i64 %first, i64 %last) noinline {
entry:
  %list = call ptr @follow(ptr %s, i64 $LIST)
  %start = call ptr @at(ptr %list, i64 %first)
  %end = call ptr @at(ptr %list, i64 %last)
  %is_empty = icmp eq i64 %first, %last
  %has_failed = call i1 @has(ptr %s, i64 $STATUS)
  %skips = or i1 %is_empty, %has_failed
  br i1 %skips, label %out, label %choose
choose:
  %is_timed = call i1 @has(ptr %s, i64 $IS_TIMED)
  %is_captured = call i1 @has(ptr %s, i64 $IS_CAPTURED)
  %is_plain = or i1 %is_timed, %is_captured
  %has_graphs = call i1 @gpu_has(ptr %s, i64 $new_graph)
  %may_replay = select i1 %is_plain, i1 false, i1 %has_graphs
  br i1 %may_replay, label %count, label %plain
count:
  %launch = phi ptr [%start, %choose], [%next, %more]
  %n = phi i64 [1, %choose], [%following, %more]
  %is_enough = icmp eq i64 %n, $least_nodes
  br i1 %is_enough, label %graph, label %more
more:
  %next = call ptr @next(ptr %launch)
  %following = add i64 %n, 1
  %is_last = icmp eq ptr %next, %end
  br i1 %is_last, label %plain, label %count
graph:
  call void @replay(ptr %s, ptr %start, ptr %end)
  br label %out
plain:
  call void @launch_each(ptr %s, ptr %start, ptr %end)
  br label %out
out:
  ret void
}

; Flush the list from a word on, and empty it. Return the stream.
define internal i64 @flush_from(ptr %s, i64 %first) {
  %used = call i64 @get(ptr %s, i64 $LIST_WORDS)
  call void @submit(ptr %s, i64 %first, i64 %used)
  call void @set(ptr %s, i64 $LIST_WORDS, i64 0)
  call void @set(ptr %s, i64 $CHECKED_WORDS, i64 0)
  %stream = call i64 @get(ptr %s, i64 $STREAM)
  ret i64 %stream
}

define internal i64 @flush(ptr %s) alwaysinline {
  %stream = call i64 @flush_from(ptr %s, i64 0)
  ret i64 %stream
}

; The program's table ------------------------------------------------------------------------------

define internal void @make_key() {
  call i32 @pthread_key_create(ptr @session_key, ptr null)
  ret void
}

define internal ptr @running() alwaysinline {
  %key = load i32, ptr @session_key
  %s = call ptr @pthread_getspecific(i32 %key)
  ret ptr %s
}

define internal void @stop_if_failed(ptr %s) {
entry:
  %has_failed = call i1 @has(ptr %s, i64 $STATUS)
  br i1 %has_failed, label %stop, label %out
stop:
  %frame = call ptr @follow(ptr %s, i64 $FRAME)
  call void @set(ptr %frame, i64 $FRAME_STOPPED, i64 -1)
  br label %out
out:
  ret void
}

define void @strop_gpu_table_launch(ptr %arguments, i64 %blocks, i64 %shared) {
entry:
  %has_work = icmp sgt i64 %blocks, 0
  br i1 %has_work, label %look_up, label %out
look_up:
  %s = call ptr @running()
  %number = call i64 @get(ptr %arguments, i64 $ARGUMENT_LAUNCH)
  %kernels = call ptr @follow(ptr %s, i64 $KERNELS)
  %kernel = getelementptr [$kernel_words x i64], ptr %kernels, i64 %number
  %function = call i64 @get(ptr %kernel, i64 $KERNEL_FUNCTION)
  %count = call i64 @get(ptr %kernel, i64 $KERNEL_WORDS)
  %threads = call i64 @get(ptr %kernel, i64 $KERNEL_THREADS)
  %most_blocks = call i64 @fact(ptr %s, i64 $MOST_BLOCKS)
  %most_threads = call i64 @fact(ptr %s, i64 $MOST_THREADS)
  %most_shared = call i64 @fact(ptr %s, i64 $SHARED_BYTES)
  %all_threads = mul i64 %blocks, %threads
  %over_blocks = icmp sgt i64 %blocks, %most_blocks
  %over_threads = icmp sgt i64 %all_threads, %most_threads
  %over_shared = icmp sgt i64 %shared, %most_shared
  %over_grid = or i1 %over_blocks, %over_threads
  %is_over = or i1 %over_grid, %over_shared
  br i1 %is_over, label %refuse, label %measure
refuse:
  call i1 @note(ptr %s, i64 $TOO_LARGE, i64 %number)
  call void @set(ptr %s, i64 $WANTED_BLOCKS, i64 %blocks)
  call void @set(ptr %s, i64 $WANTED_BYTES, i64 %shared)
  br label %done
measure:
  %length = add i64 %count, 5
  %used = call i64 @get(ptr %s, i64 $LIST_WORDS)
  %needed = add i64 %used, %length
  %is_full = icmp ugt i64 %needed, $list_words
  %is_product = icmp eq i64 %function, 0
  %starts_list = or i1 %is_full, %is_product
  br i1 %starts_list, label %make_room, label %add
make_room:
  call i64 @flush(ptr %s)
  br label %add
add:
  %first = phi i64 [%used, %measure], [0, %make_room]
  %list = call ptr @follow(ptr %s, i64 $LIST)
  %launch = call ptr @at(ptr %list, i64 %first)
  call void @set(ptr %launch, i64 0, i64 %function)
  call void @set(ptr %launch, i64 1, i64 %count)
  call void @set(ptr %launch, i64 2, i64 %threads)
  call void @set(ptr %launch, i64 3, i64 %blocks)
  call void @set(ptr %launch, i64 4, i64 %shared)
  %words = getelementptr %header, ptr %launch, i64 1
  %bytes = mul i64 %count, 8
  call void @llvm.memcpy.p0.p0.i64(ptr %words, ptr %arguments, i64 %bytes, i1 false)
  %last = add i64 %first, %length
  call void @set(ptr %s, i64 $LIST_WORDS, i64 %last)
  br i1 %is_product, label %multiply, label %listed
multiply:
  call i64 @flush(ptr %s)
  br label %done
listed:
  %is_check = call i1 @has(ptr %kernel, i64 $KERNEL_IS_CHECK)
  br i1 %is_check, label %check, label %done
check:
  call void @set(ptr %s, i64 $CHECKED_WORDS, i64 %last)
  br label %done
done:
  call void @stop_if_failed(ptr %s)
  br label %out
out:
  ret void
}

define i64 @strop_gpu_table_read(i64 %address, i64 %bytes) {
entry:
  %s = call ptr @running()
  %result = alloca i64
  store i64 0, ptr %result
  %is_refused = call i1 @refuses_capture(ptr %s)
  br i1 %is_refused, label %out, label %read
read:
  %stream = call i64 @flush(ptr %s)
  call void @fetch(ptr %s, i64 %stream, ptr %result, i64 %address, i64 %bytes)
  br label %out
out:
  call void @stop_if_failed(ptr %s)
  %word = load i64, ptr %result
  ret i64 %word
}

define i64 @strop_gpu_table_allocate(ptr %frame, i64 %old, i64 %bytes) {
  %s = call ptr @running()
  call void @strop_gpu_free(ptr %s, i64 %old)
  %new = call i64 @strop_gpu_allocate(ptr %s, i64 %bytes)
  ret i64 %new
}

; Memory -------------------------------------------------------------------------------------------

; Return new memory, or 0. From a pool it comes and goes in the stream's order, with no wait.
define i64 @strop_gpu_allocate(ptr %s, i64 %bytes) noinline {
entry:
  %result = alloca i64
  store i64 0, ptr %result
  %place = ptrtoint ptr %result to i64
  %has_failed = call i1 @has(ptr %s, i64 $STATUS)
  br i1 %has_failed, label %none, label %measure
measure:
  call void @set(ptr %s, i64 $WANTED_BYTES, i64 %bytes)
  %is_absurd = icmp uge i64 %bytes, $too_many_bytes
  br i1 %is_absurd, label %absurd, label %choose
absurd:
  call i1 @note(ptr %s, i64 $out_of_memory, i64 $allocate)
  br label %none
choose:
  %pool = call i64 @fact(ptr %s, i64 $POOL)
  %has_pool = icmp ne i64 %pool, 0
  br i1 %has_pool, label %pooled, label %unpooled
pooled:
  %stream = call i64 @get(ptr %s, i64 $STREAM)
  %is_lent = call i1 @drive(ptr %s, i64 $allocate_pooled, i64 %place, i64 %bytes, i64 %pool,
                            i64 %stream, i64 0)
  br i1 %is_lent, label %out, label %none
unpooled:
  call i1 @refuses_capture(ptr %s)
  %is_given = call i1 @drive(ptr %s, i64 $allocate, i64 %place, i64 %bytes, i64 0, i64 0, i64 0)
  br i1 %is_given, label %out, label %none
out:
  %memory = load i64, ptr %result
  ret i64 %memory
none:
  ret i64 0
}

; Free memory once the work so far is done. The address may be 0.
define void @strop_gpu_free(ptr %s, i64 %memory) noinline {
entry:
  %exists = icmp ne i64 %memory, 0
  br i1 %exists, label %choose, label %out
choose:
  %stream = call i64 @flush(ptr %s)
  %has_pool = call i1 @gpu_has(ptr %s, i64 $POOL)
  br i1 %has_pool, label %pooled, label %unpooled
pooled:
  call i1 @insist(ptr %s, i64 $free_pooled, i64 %memory, i64 %stream, i64 0, i64 0, i64 0)
  br label %out
unpooled:
  call void @strop_gpu_wait(ptr %s)
  call i1 @insist(ptr %s, i64 $free, i64 %memory, i64 0, i64 0, i64 0, i64 0)
  br label %out
out:
  ret void
}

; Queue a copy between any two memories.
define void @strop_gpu_copy(ptr %s, i64 %to, i64 %from, i64 %bytes) {
  %stream = call i64 @flush(ptr %s)
  call void @copy_in(ptr %s, i64 %stream, i64 %to, i64 %from, i64 %bytes)
  ret void
}

; It waits after a failure too, as the caller may free what the queued work reads.
define void @strop_gpu_wait(ptr %s) noinline {
entry:
  %is_refused = call i1 @refuses_capture(ptr %s)
  br i1 %is_refused, label %out, label %wait
wait:
  %stream = call i64 @flush(ptr %s)
  call i1 @insist(ptr %s, i64 $wait, i64 %stream, i64 0, i64 0, i64 0, i64 0)
  br label %out
out:
  ret void
}

; Bring a few bytes to the host, after the work so far in a stream.
define internal void @fetch(ptr %s, i64 %stream, ptr %to, i64 %from, i64 %bytes) noinline {
entry:
  %pinned = call i64 @pinned(ptr %s)
  call void @copy_in(ptr %s, i64 %stream, i64 %pinned, i64 %from, i64 %bytes)
  %is_well = call i1 @drive(ptr %s, i64 $wait, i64 %stream, i64 0, i64 0, i64 0, i64 0)
  br i1 %is_well, label %take, label %out
take:
  %source = inttoptr i64 %pinned to ptr
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %source, i64 %bytes, i1 false)
  br label %out
out:
  ret void
}

; Checks -------------------------------------------------------------------------------------------

; Give the kernels a failure record of zeros. The last call has left it so, unless that failed.
define internal void @prepare_record(ptr %s, ptr %frame) {
entry:
  call i1 @refuses_capture(ptr %s)
  %exists = call i1 @has(ptr %s, i64 $RECORD)
  br i1 %exists, label %look, label %make
make:
  %new = call i64 @strop_gpu_allocate(ptr %s, i64 $failure_bytes)
  call void @set(ptr %s, i64 $RECORD, i64 %new)
  br label %look
look:
  %record = call i64 @get(ptr %s, i64 $RECORD)
  call void @set(ptr %frame, i64 $FRAME_FAILURE, i64 %record)
  %is_clean = call i1 @has(ptr %s, i64 $IS_CLEAN)
  call void @set(ptr %s, i64 $IS_CLEAN, i64 0)
  br i1 %is_clean, label %out, label %clean
clean:
  %stream = call i64 @get(ptr %s, i64 $STREAM)
  call i1 @drive(ptr %s, i64 $fill, i64 %record, i64 0, i64 $failure_bytes, i64 %stream, i64 0)
  br label %out
out:
  ret void
}

; Flush, and fetch the failure record. Only checks write to it, so the host waits for the last of
; those and not for the kernels after it. A second stream makes the copy, so as not to delay them.
define internal void @fetch_record(ptr %s) {
entry:
  %checked = call i64 @get(ptr %s, i64 $CHECKED_WORDS)
  %used = call i64 @get(ptr %s, i64 $LIST_WORDS)
  %stream = call i64 @get(ptr %s, i64 $STREAM)
  %has_more = icmp ult i64 %checked, %used
  br i1 %has_more, label %early, label %late
early:
  %event = call i64 @event(ptr %s)
  call void @submit(ptr %s, i64 0, i64 %checked)
  call i1 @drive(ptr %s, i64 $record, i64 %event, i64 %stream, i64 0, i64 0, i64 0)
  call i64 @flush_from(ptr %s, i64 %checked)
  %side = call i64 @made(ptr %s, i64 $SIDE_STREAM, i64 $new_stream, i64 $non_blocking, i64 0)
  call i1 @drive(ptr %s, i64 $follow, i64 %side, i64 %event, i64 0, i64 0, i64 0)
  br label %fetch
late:
  call i64 @flush(ptr %s)
  br label %fetch
fetch:
  %copier = phi i64 [%side, %early], [%stream, %late]
  %failure = call ptr @at(ptr %s, i64 $FAILURE)
  %record = call i64 @get(ptr %s, i64 $RECORD)
  call void @fetch(ptr %s, i64 %copier, ptr %failure, i64 %record, i64 $failure_bytes)
  %check = call i64 @get(ptr %failure, i64 0)
  %status = call i64 @get(ptr %s, i64 $STATUS)
  %either = or i64 %check, %status
  %is_clean = icmp eq i64 %either, 0
  %word = zext i1 %is_clean to i64
  call void @set(ptr %s, i64 $IS_CLEAN, i64 %word)
  ret void
}

; Calls --------------------------------------------------------------------------------------------

; The functions from here to `strop_gpu_close` need the GPU to be the thread's current one.

; Start a call in a stream. The session's last call may still be running in another, and its memory
; is this one's too.
define void @strop_gpu_begin(ptr %s, i64 %stream) {
entry:
  call void @set(ptr %s, i64 $STATUS, i64 0)
  call void @set(ptr %s, i64 $STREAM, i64 %stream)
  call void @set(ptr %s, i64 $IS_CAPTURED, i64 0)
  %is_default = icmp eq i64 %stream, 0 ; which cannot be captured
  br i1 %is_default, label %order, label %ask
ask:
  %place = call i64 @place(ptr %s, i64 $IS_CAPTURED)
  call i1 @drive(ptr %s, i64 $is_captured, i64 %stream, i64 %place, i64 0, i64 0, i64 0)
  %is_captured = call i1 @has(ptr %s, i64 $IS_CAPTURED)
  br i1 %is_captured, label %out, label %order
order:
  %last = call i64 @get(ptr %s, i64 $LAST_STREAM)
  %is_other = icmp ne i64 %stream, %last
  %is_per_thread = icmp eq i64 %stream, $per_thread_stream
  %may_differ = or i1 %is_other, %is_per_thread
  %has_run = call i1 @has(ptr %s, i64 $EVENT)
  %must_follow = and i1 %may_differ, %has_run
  br i1 %must_follow, label %follow, label %out
follow:
  %event = call i64 @get(ptr %s, i64 $EVENT)
  call i1 @drive(ptr %s, i64 $follow, i64 %stream, i64 %event, i64 0, i64 0, i64 0)
  br label %out
out:
  ret void
}

; Run a host program, whose table has the functions above.
define void @strop_gpu_run(ptr %s, ptr %program, ptr %frame) {
entry:
  call void @point(ptr %s, i64 $FRAME, ptr %frame)
  call void @set(ptr %s, i64 $FAILURE, i64 0)
  call void @set(ptr %frame, i64 $FRAME_STOPPED, i64 0)
  %has_list = call i1 @has(ptr %s, i64 $LIST)
  br i1 %has_list, label %listed, label %make_list
make_list:
  call i32 @pthread_once(ptr @key_once, ptr @make_key)
  %list = call ptr @calloc(i64 $list_words, i64 8)
  call void @point(ptr %s, i64 $LIST, ptr %list)
  %is_refused = icmp eq ptr %list, null
  %status = select i1 %is_refused, i64 $NO_HOST_MEMORY, i64 0
  call i1 @note(ptr %s, i64 %status, i64 0)
  br label %listed
listed:
  %has_checks = call i1 @has(ptr %s, i64 $HAS_CHECKS)
  br i1 %has_checks, label %prepare, label %ready
prepare:
  call void @prepare_record(ptr %s, ptr %frame)
  br label %ready
ready:
  %has_failed = call i1 @has(ptr %s, i64 $STATUS)
  br i1 %has_failed, label %out, label %run
run:
  %outer = call ptr @running() ; a signal's handler may call another model
  %key = load i32, ptr @session_key
  call i32 @pthread_setspecific(i32 %key, ptr %s)
  call void %program(ptr %frame)
  call i32 @pthread_setspecific(i32 %key, ptr %outer)
  br i1 %has_checks, label %fetch, label %flush
fetch:
  call void @fetch_record(ptr %s)
  br label %out
flush:
  call i64 @flush(ptr %s)
  br label %out
out:
  call void @stop_if_failed(ptr %s)
  ret void
}

; Mark the end of the call's work with the session's event, even if it has failed.
define void @strop_gpu_end(ptr %s) {
entry:
  %is_captured = call i1 @has(ptr %s, i64 $IS_CAPTURED)
  br i1 %is_captured, label %out, label %find
find:
  %stream = call i64 @get(ptr %s, i64 $STREAM)
  call void @set(ptr %s, i64 $LAST_STREAM, i64 %stream)
  %event = call i64 @event(ptr %s)
  %exists = icmp ne i64 %event, 0
  br i1 %exists, label %mark, label %wait
mark:
  call i1 @insist(ptr %s, i64 $record, i64 %event, i64 %stream, i64 0, i64 0, i64 0)
  br label %out
wait:
  call void @strop_gpu_wait(ptr %s)
  br label %out
out:
  ret void
}

; Free the arena and the BLAS's workspace in the stream's order.
define void @strop_gpu_free_arena(ptr %s) {
  %arena = call i64 @get(ptr %s, i64 $ARENA)
  call void @strop_gpu_free(ptr %s, i64 %arena)
  call void @set(ptr %s, i64 $ARENA, i64 0)
  call void @set(ptr %s, i64 $ARENA_BYTES, i64 0)
  %workspace = call i64 @get(ptr %s, i64 $WORKSPACE)
  call void @strop_gpu_free(ptr %s, i64 %workspace)
  call void @set(ptr %s, i64 $WORKSPACE, i64 0)
  ret void
}

; Give back all that the session holds.
define void @strop_gpu_close(ptr %s) {
entry:
  call void @strop_gpu_free_arena(ptr %s)
  %record = call i64 @get(ptr %s, i64 $RECORD)
  call void @strop_gpu_free(ptr %s, i64 %record)
  call void @unmake(ptr %s, ptr %s, i64 $BLAS, i64 $end_blas)
  call void @unmake(ptr %s, ptr %s, i64 $PINNED, i64 $unpin)
  call void @unmake(ptr %s, ptr %s, i64 $EVENT, i64 $end_event)
  call void @unmake(ptr %s, ptr %s, i64 $SIDE_STREAM, i64 $end_stream)
  %list = call ptr @follow(ptr %s, i64 $LIST)
  %timings = call ptr @follow(ptr %s, i64 $TIMINGS)
  call void @free(ptr %list)
  call void @free(ptr %timings)
  br label %each
each:
  %n = phi i64 [0, %entry], [%following, %each]
  %graph = call ptr @graph(ptr %s, i64 %n)
  call void @forget(ptr %s, ptr %graph)
  %following = add i64 %n, 1
  %more = icmp ult i64 %following, $most_graphs
  br i1 %more, label %each, label %out, !llvm.loop !0
out:
  ret void
}

; All of a call whose tensors are on the GPU, with the session's own arena. Return the status.
define i64 @strop_gpu_call(ptr %s, ptr %program, ptr %frame, i64 %stream, i64 %arena_bytes) {
entry:
  %before = alloca i64
  store i64 0, ptr %before
  %for_before = ptrtoint ptr %before to i64
  call void @set(ptr %s, i64 $STATUS, i64 0)
  %context = call i64 @fact(ptr %s, i64 $CONTEXT)
  %is_hip = call i1 @gpu_has(ptr %s, i64 $IS_HIP)
  br i1 %is_hip, label %ask, label %enter
ask:
  call i1 @drive(ptr %s, i64 $current, i64 %for_before, i64 0, i64 0, i64 0, i64 0)
  br label %enter
enter:
  %is_entered = call i1 @drive(ptr %s, i64 $enter, i64 %context, i64 0, i64 0, i64 0, i64 0)
  br i1 %is_entered, label %begin, label %out
begin:
  call void @strop_gpu_begin(ptr %s, i64 %stream)
  %capacity = call i64 @get(ptr %s, i64 $ARENA_BYTES)
  %fits = icmp ule i64 %arena_bytes, %capacity
  br i1 %fits, label %run, label %grow
grow:
  call void @strop_gpu_free_arena(ptr %s)
  %new = call i64 @strop_gpu_allocate(ptr %s, i64 %arena_bytes)
  %is_given = icmp ne i64 %new, 0
  %room = select i1 %is_given, i64 %arena_bytes, i64 0
  call void @set(ptr %s, i64 $ARENA, i64 %new)
  call void @set(ptr %s, i64 $ARENA_BYTES, i64 %room)
  br label %run
run:
  %arena = call i64 @get(ptr %s, i64 $ARENA)
  call void @set(ptr %frame, i64 $FRAME_ARENA, i64 %arena)
  call void @strop_gpu_run(ptr %s, ptr %program, ptr %frame)
  call void @strop_gpu_end(ptr %s)
  %number = load i64, ptr %before ; HIP is told which GPU to go back to, and CUDA pops its context
  %back = select i1 %is_hip, i64 %number, i64 %for_before
  call i1 @insist(ptr %s, i64 $leave, i64 %back, i64 0, i64 0, i64 0, i64 0)
  br label %out
out:
  %status = call i64 @get(ptr %s, i64 $STATUS)
  ret i64 %status
}

!0 = distinct !{!0, !1, !2}
!1 = !{!"llvm.loop.unroll.disable"}
!2 = !{!"llvm.loop.vectorize.width", i32 1}
