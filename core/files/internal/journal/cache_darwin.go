package journal

func adviseHugePage([]byte) {}
